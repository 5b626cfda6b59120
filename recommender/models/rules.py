"""Merchandising rules: block, pin and boost."""

from typing import ClassVar

from django.db import models
from django.db.models import F, Q

from recommender.models.columns import IdField


class Rule(models.Model):
    class Action(models.TextChoices):
        BLOCK = "block"
        PIN = "pin"
        BOOST = "boost"

    class Target(models.TextChoices):
        LISTING = "listing"
        SELLER = "seller"
        CATEGORY = "category"

    action = models.CharField(max_length=10, choices=Action)
    target = models.CharField(max_length=10, choices=Target)
    target_id = IdField(help_text="An item_id, a seller_id, or a category_id with its subtree.")
    factor = models.FloatField(
        default=3.0, help_text="A boost divides a listing's rank by this. Below 1, it sinks."
    )
    slots = models.PositiveSmallIntegerField(
        default=1, help_text="How many places a pinned seller or category gets."
    )
    starts_at = models.DateTimeField(null=True, blank=True, help_text="Empty: at once.")
    ends_at = models.DateTimeField(null=True, blank=True, help_text="Empty: until deleted.")
    note = models.CharField(max_length=500, blank=True)

    class Meta:
        constraints: ClassVar = [
            models.CheckConstraint(
                condition=Q(factor__gte=0.01, factor__lte=100),
                name="rule_factor",
                violation_error_message="The factor must be between 0.01 and 100.",
            ),
            models.CheckConstraint(
                condition=Q(starts_at__lt=F("ends_at")),
                name="rule_period",
                violation_error_message="A rule must end after it starts.",
            ),
        ]

    def __str__(self) -> str:
        return f"{self.action} {self.target} {self.target_id}"

    def format_effect(self) -> str:
        factor = f" ×{self.factor:g}" if self.action == self.Action.BOOST else ""
        return f"{self.get_action_display()}{factor}"
