"""The demo storefront."""
