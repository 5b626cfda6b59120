"""The listings that are viewed, or bought, together with a seed listing."""
