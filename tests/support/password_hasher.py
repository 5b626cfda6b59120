from django.contrib.auth.hashers import PBKDF2PasswordHasher


class FastPasswordHasher(PBKDF2PasswordHasher):
    """Unlike MD5, its hashes are also valid in a server that runs with the product's settings."""

    iterations = 1
