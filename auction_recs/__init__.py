"""The Django project: settings, servers and the storefront."""
