"""A user's several interests, and the share of a page that each one gets."""
