"""Phrases that find each other in search and in alternatives."""

from django.contrib import admin

from recommender.admin.base import BaseAdmin
from recommender.models import Synonym


@admin.register(Synonym)
class SynonymAdmin(BaseAdmin):
    list_display = ["phrases", "format_targets", "note"]
    search_fields = ["phrases", "also_finds", "note"]
    ordering = ["-pk"]
    fields = ["phrases", "also_finds", "note"]
    search_help_text = "A phrase, or words of a note"
    empty_message = "A synonym makes a search for “couch” find “sofa” too."

    @admin.display(description="find", ordering="also_finds")
    def format_targets(self, synonym: Synonym) -> str:
        return synonym.also_finds or "each other"
