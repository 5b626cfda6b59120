"""Listings' vectors in pgvector, for neighbour look-ups and for operators' own SQL."""

from typing import ClassVar

from django.db import models
from pgvector.django import HalfVectorField


class Embedding(models.Model):
    """The table is partitioned by version, so that dropping a version's rows is instant."""

    pk = models.CompositePrimaryKey("key", "space", "version")
    version = models.IntegerField()  # a `ModelVersion.training_number`
    space = models.TextField()
    key = models.BigIntegerField()  # Listing.key
    category_key = models.BigIntegerField()
    vector = HalfVectorField()  # L2-normalized

    class Meta:
        indexes: ClassVar = [
            models.Index(fields=["category_key", "space"], name="embedding_by_category")
        ]

    def __str__(self) -> str:
        return f"{self.space} vector of {self.key}"


class EmbeddingProgress(models.Model):
    """The change feed cursor of one partition."""

    version = models.IntegerField(primary_key=True)
    cursor = models.TextField()

    def __str__(self) -> str:
        return f"Embeddings of version {self.version}"
