"""Upload files, follow their import, and download the rejected rows."""

from typing import Any

from django.contrib import admin
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import redirect
from django.template.defaultfilters import filesizeformat
from django.utils.http import content_disposition_header

from recommender.admin import cells
from recommender.admin.base import (
    BROKER_UNAVAILABLE_MESSAGE,
    FORM_METHODS,
    VIEW_HISTORY,
    ReadOnlyAdmin,
    Route,
    has_permissions,
    reverse_admin_url,
)
from recommender.admin.upload_form import UploadForm, replace_flags
from recommender.models import Upload
from recommender.services.ingestion import uploads
from recommender.services.privacy.rejected_row_filter import exclude_scrubbed_rows
from recommender.tasks.console import import_upload, mark_upload_failed

_MAX_REJECTED_ROWS = 50


@admin.register(Upload)
class UploadAdmin(ReadOnlyAdmin):
    list_display = [
        "format_file_names",
        "render_polled_state",
        "format_row_counts",
        "format_size",
        "render_created_at",
    ]
    empty_message = "An upload imports files of listings, events and categories."

    @admin.display(description="files")
    def format_file_names(self, upload: Upload) -> str:
        return ", ".join(upload.file_names)

    def render_state(self, upload: Upload) -> str:
        is_dry_run = upload.status == Upload.Status.DONE and upload.options["dry_run"]
        return cells.render_badge("checked" if is_dry_run else upload.status)

    @admin.display(description="state")
    def render_polled_state(self, upload: Upload) -> str:
        state = self.render_state(upload)
        return cells.render_polled(f"state-{upload.pk}", state, is_busy=upload.is_unfinished)

    @admin.display(description="rows")
    def format_row_counts(self, upload: Upload) -> str:
        counts = [
            f"{count['valid']:,} {name}" for name, count in upload.counts.items() if count["valid"]
        ]
        if upload.rejected:
            counts.append(f"{upload.rejected:,} rejected")
        text = ", ".join(counts)
        return cells.render_polled(f"rows-{upload.pk}", text, is_busy=upload.is_unfinished)

    @admin.display(description="size")
    def format_size(self, upload: Upload) -> str | None:
        return filesizeformat(upload.size) if upload.size else None

    @admin.display(description="sent")
    def render_created_at(self, upload: Upload) -> str | None:
        return cells.render_timestamp(upload.created_at)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return has_permissions(request, "view_upload", "add_upload")

    def get_routes(self) -> dict[str, Route]:
        view = "view_upload"
        return {
            "add": Route("add/", self.create_upload, [view, "add_upload"], FORM_METHODS),
            "change": Route("<int:object_id>/change/", self.show_upload, [view]),
            "delete": Route(
                "<int:object_id>/delete/", self.delete_upload, [view, "delete_upload"], FORM_METHODS
            ),
            # Rejected events are browsing history too.
            "rejects": Route(
                "<int:object_id>/rejects.csv", self.download_rejects, [view, VIEW_HISTORY]
            ),
        }

    def create_upload(self, request: HttpRequest) -> HttpResponse:
        form_data: Any = (request.POST, request.FILES) if request.method == "POST" else ()
        if not (form := UploadForm(*form_data)).is_valid():
            return self.render_page(
                request, "upload_form", "Upload files", form=form, button="Upload"
            )
        upload = uploads.store_upload(form.cleaned_data["tables"], form.build_options())
        self.log_addition(request, upload, "Sent")
        error_callback = mark_upload_failed.si(upload.pk)
        if upload.is_unfinished and not self.enqueue_task(
            request, import_upload, upload.pk, link_error=error_callback
        ):
            uploads.mark_upload_failed(upload.pk, BROKER_UNAVAILABLE_MESSAGE)
        return redirect(reverse_admin_url("upload_change", upload.pk))

    def show_upload(self, request: HttpRequest, object_id: int) -> HttpResponse:
        upload = self.get_object_or_404(request, object_id)
        rejected_rows = (
            exclude_scrubbed_rows(upload.rejected_rows.order_by("pk")[:_MAX_REJECTED_ROWS])
            if has_permissions(request, VIEW_HISTORY)
            else []
        )
        unstored_count = 0
        if not upload.is_unfinished:
            unstored_count = upload.rejected - upload.rejected_rows.count()
        return self.render_page(
            request,
            "upload",
            str(upload),
            original=upload,
            upload=upload,
            state=self.render_state(upload),
            message=replace_flags(upload.message),
            unstored_count=unstored_count,
            counts=[(table, upload.counts.get(table)) for table in uploads.TABLES],
            rejected_rows=[(row, replace_flags(row.message)) for row in rejected_rows],
            is_busy=upload.is_unfinished,
        )

    def delete_upload(self, request: HttpRequest, object_id: int) -> HttpResponse:
        upload = self.get_object_or_404(request, object_id)
        if request.method != "POST":
            effect = "Its files and rejected rows are deleted. What it imported stays."
            upload_url = reverse_admin_url("upload_change", object_id)
            return self.render_confirmation(
                request,
                f"Delete {str(upload).lower()}?",
                effect=effect,
                button="Delete",
                cancel_url=upload_url,
            )
        self.log_admin_action(request, f"Deleted {upload}")
        uploads.delete_upload(upload)
        return redirect(reverse_admin_url("upload_changelist"))

    def download_rejects(self, request: HttpRequest, object_id: int) -> StreamingHttpResponse:
        from recommender.services.ingestion.rejects_export import (
            stream_rejects_csv,  # imports pyarrow
        )

        name = f"upload-{object_id}-rejects.csv"
        return StreamingHttpResponse(
            stream_rejects_csv(self.get_object_or_404(request, object_id)),
            "text/csv; charset=utf-8",
            headers={
                "Content-Disposition": content_disposition_header(as_attachment=True, filename=name)
            },
        )
