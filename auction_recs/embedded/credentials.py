"""The admin password and the API key that `up` generates on its first run."""

import shlex
from io import StringIO
from pathlib import Path

from django.contrib.auth.models import User
from django.core.management import call_command
from django.utils import timezone

from auction_recs.home import load_or_create_secret, write_private_file

ADMIN_USERNAME = "admin"
PASSWORD_FILE_NAME = "admin-password"  # noqa: S105
KEY_FILE_NAME = "api-key"


def ensure_admin_user(home: Path) -> str | None:
    """Create a superuser if there are no users, and return the password stored in `home`.

    Return None if that password is no longer the admin's.
    """
    path = home / PASSWORD_FILE_NAME
    if not User.objects.exists():
        password = load_or_create_secret(path, byte_count=15)
        User.objects.create_superuser(ADMIN_USERNAME, password=password)
        return password
    admin = User.objects.filter(username=ADMIN_USERNAME).first()
    if admin and path.exists() and admin.check_password(password := load_or_create_secret(path)):
        return password
    return None


def ensure_example_key(home: Path, *, renew: bool = False) -> str:
    """Return the read-only API key stored in `home`. Create it if it is missing, or if `renew`."""
    path = home / KEY_FILE_NAME
    if renew or not path.exists():
        output = StringIO()
        name = f"example {timezone.now():%Y-%m-%d %H:%M:%S}"
        call_command("create_api_key", name, "--scopes", "read", stdout=output, stderr=StringIO())
        write_private_file(path, output.getvalue())
    return path.read_text().strip()


def format_login(home: Path, password: str | None, *, show_secrets: bool) -> str:
    """Describe the admin login. Without `show_secrets`, name the password's file instead."""
    if password is None:
        return "your own login"
    if show_secrets:
        return f"user {ADMIN_USERNAME}, password {password}"
    return f"user {ADMIN_USERNAME}, password in {home / PASSWORD_FILE_NAME}"


def format_curl_command(home: Path, url: str, *, show_secrets: bool) -> str:
    """Return a shell command for `url`. Without `show_secrets`, it reads the key from its file."""
    if show_secrets:
        header = shlex.quote(f"Authorization: Bearer {ensure_example_key(home)}")
    else:
        header = f'"Authorization: Bearer $(cat {shlex.quote(str(home / KEY_FILE_NAME))})"'
    return f"curl -H {header} {shlex.quote(url)}"
