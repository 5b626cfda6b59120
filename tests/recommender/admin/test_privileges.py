"""Staff see no password hash, and cannot grant what they lack."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.contrib.auth.models import Group, Permission, User
from django.db import connection

from recommender.admin.base import reverse_admin_url
from recommender.models import ApiKey
from tests.support.processes import REPOSITORY_ROOT

SALT, DIGEST = "SaltSaltSalt", "DigestDigestDigest"
PASSWORD_HASH = f"pbkdf2_sha256$1000${SALT}${DIGEST}"
NEW_PASSWORD = dict.fromkeys(["password1", "password2"], "a long new password")
USER_PERMISSIONS = ["add_user", "change_user", "delete_user"]


def get_permission_id(codename):
    return Permission.objects.get(codename=codename).pk


def create_group(*codenames):
    group = Group.objects.create(name=" ".join(codenames))
    group.permissions.set(map(get_permission_id, codenames))
    return group


def create_user(**fields):
    return User.objects.create(username="target", password=PASSWORD_HASH, is_staff=True, **fields)


def post_user(client, user, **fields):
    required = {"username": user.username, "date_joined_0": "2020-01-01", "date_joined_1": "00:00"}
    form = required | {"is_active": "on", "is_staff": "on"} | fields
    return client.post(f"/admin/auth/user/{user.pk}/change/", form)


@pytest.mark.parametrize("codename", ["view_user", "change_user", None])
def test_no_page_shows_any_part_of_a_password_hash(make_staff_client, codename):
    client = (
        make_staff_client(codename, "view_group")
        if codename
        else make_staff_client(is_superuser=True)
    )
    user = create_user()
    response = client.get(f"/admin/auth/user/{user.pk}/change/")
    assert response.status_code == 200
    assert [part for part in ("pbkdf2", SALT[:6], DIGEST[:6]) if part in response.text] == []
    has_password_link = f"/admin/auth/user/{user.pk}/password/" in response.text
    assert has_password_link == (codename != "view_user")
    for query in ("user/?password", "user/?groups__user__password", "group/?user__password"):
        assert client.get(f"/admin/auth/{query}__startswith=p").status_code == 400


def test_only_a_superuser_grants_superuser(make_staff_client):
    client = make_staff_client("change_user")
    own_user, other_user = User.objects.get(), create_user()
    permission_id = get_permission_id("change_user")
    for user in (own_user, other_user):
        response = post_user(client, user, is_superuser="on", user_permissions=permission_id)
        assert response.status_code == 302
    assert not User.objects.filter(is_superuser=True).exists()
    post_user(make_staff_client(is_superuser=True), other_user, is_superuser="on")
    other_user.refresh_from_db()
    assert (other_user.is_superuser, other_user.password) == (True, PASSWORD_HASH)


def test_staff_assign_only_the_permissions_and_groups_that_they_hold(make_staff_client):
    client = make_staff_client("change_user")
    held_group, wider_group = create_group("view_rule"), create_group("view_rule", "add_rule")
    User.objects.get().groups.add(held_group)
    user = create_user()
    refused = {"groups": wider_group.pk, "user_permissions": get_permission_id("add_rule")}
    assert post_user(client, user, **refused).context["adminform"].errors.keys() == refused.keys()
    post_user(client, user, groups=held_group.pk, user_permissions=get_permission_id("view_rule"))
    assert (user.groups.get(), user.user_permissions.get().codename) == (held_group, "view_rule")
    assert client.post(f"/admin/auth/user/{user.pk}/password/", NEW_PASSWORD).status_code == 302
    assert User.objects.get(pk=user.pk).password != PASSWORD_HASH


@pytest.mark.parametrize("privilege", ["superuser", "permission", "group"])
@pytest.mark.parametrize("is_active", [True, False])
def test_a_more_privileged_user_is_read_only(make_staff_client, privilege, is_active):
    client = make_staff_client(*USER_PERMISSIONS)
    user = create_user(is_superuser=privilege == "superuser", is_active=is_active)
    if privilege == "permission":
        user.user_permissions.add(get_permission_id("add_rule"))
    elif privilege == "group":
        user.groups.add(create_group("add_rule"))
    path = f"/admin/auth/user/{user.pk}"
    bulk_delete = {"action": "delete_selected", "_selected_action": user.pk, "post": "yes"}
    responses = [
        post_user(client, user),
        client.post(f"{path}/password/", NEW_PASSWORD),
        client.post(f"{path}/delete/", {"post": "yes"}),
        client.post("/admin/auth/user/", bulk_delete),
    ]
    assert [response.status_code for response in responses] == [403] * 4
    assert client.get(f"{path}/change/").status_code == 200


def test_a_group_gets_only_permissions_that_its_editor_holds(make_staff_client):
    client = make_staff_client("add_group", "change_group", "delete_group", "view_rule")
    held_group, wider_group = create_group("view_rule"), create_group("add_rule")
    refused = {"name": "new", "permissions": get_permission_id("add_rule")}
    for path in ("add", f"{held_group.pk}/change"):
        response = client.post(f"/admin/auth/group/{path}/", refused)
        assert list(response.context["adminform"].errors) == ["permissions"]
    for action in ("change", "delete"):
        path = f"/admin/auth/group/{wider_group.pk}/{action}/"
        assert client.post(path, {"name": "new", "post": "yes"}).status_code == 403
    allowed = {"name": "new", "permissions": get_permission_id("view_rule")}
    client.post("/admin/auth/group/add/", allowed)
    assert Group.objects.get(name="new").permissions.get().codename == "view_rule"


@pytest.mark.parametrize(
    ("scope", "codenames"),
    [
        ("read", ["view_history"]),
        ("write", ["add_upload"]),
        ("erase", ["view_history", "delete_history", "delete_listing"]),
        ("audience", ["view_history"]),
    ],
)
def test_a_key_scope_needs_the_matching_permissions(make_staff_client, scope, codenames):
    form = {"name": "Shop", "scopes": [scope]}
    for missing in codenames:
        client = make_staff_client("add_apikey", *set(codenames) - {missing})
        assert (
            f"you need these permissions: {missing}."
            in client.post(reverse_admin_url("apikey_add"), form).text
        )
    assert not ApiKey.objects.filter(name="Shop").exists()
    make_staff_client("add_apikey", *codenames).post(reverse_admin_url("apikey_add"), form)
    assert ApiKey.objects.get(name="Shop").scopes == [scope]


def test_each_rendered_key_form_creates_one_key(superuser_client):
    def submit_form(form):
        try:
            return superuser_client.post(reverse_admin_url("apikey_add"), form).status_code
        finally:
            connection.close()

    for expected_count in (1, 2):
        nonce = (
            superuser_client.get(reverse_admin_url("apikey_add")).context["form"]["nonce"].value()
        )
        form = {"name": "Shop", "scopes": ["read"], "nonce": nonce}
        with ThreadPoolExecutor(2) as pool:
            assert sorted(pool.map(submit_form, [form, form])) == [200, 302]
        assert (
            "already created the key"
            in superuser_client.post(reverse_admin_url("apikey_add"), form, follow=True).text
        )
        assert ApiKey.objects.filter(name="Shop").count() == expected_count


def test_the_picker_offers_exactly_the_documented_permissions(superuser_client):
    form = superuser_client.get("/admin/auth/group/add/").context["adminform"].form
    offered = {permission.codename for permission in form.fields["permissions"].queryset}
    manual = (REPOSITORY_ROOT / "docs/operations.md").read_text()
    assert offered == set(re.findall(r"`((?:view|add|change|delete)_[a-z]+)`", manual))
