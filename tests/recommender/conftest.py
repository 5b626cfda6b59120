"""Fixtures shared by the recommender's tests."""

from types import SimpleNamespace

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from recommender.admin.base import reverse_admin_url
from recommender.models import Upload
from recommender.services.ingestion import uploads
from recommender.tasks.console import import_upload


@pytest.fixture
def upload_files(superuser_client, monkeypatch):
    """Return a function that submits the upload form, runs the import and returns its Upload."""
    monkeypatch.setattr(import_upload, "apply_async", lambda *_, **__: SimpleNamespace(id="1"))

    def submit_form(files, **form):
        tables = [
            SimpleUploadedFile(name, content.encode() if isinstance(content, str) else content)
            for name, content in files.items()
        ]
        response = superuser_client.post(
            reverse_admin_url("upload_add"), {"tables": tables, **form}
        )
        assert response.status_code == 302, response.context["form"].errors
        uploads.run_import(Upload.objects.latest("pk").pk)
        return Upload.objects.latest("pk")

    return submit_form
