from django.core.validators import MaxValueValidator
from django.db import migrations, models

LISTS = [
    ("personal", "Recommendations and the front page"),
    ("recommendations", "Recommendations"),
    ("front-page", "The front page"),
    ("alternatives", "Alternatives"),
    ("related", "Related listings"),
    ("rerank", "Reranked hits"),
]
HOLDOUT_HELP = (
    "These users get a baseline (trending, sir, content or your original order), "
    "which shows what the arms are worth."
)


class Migration(migrations.Migration):
    dependencies = [("recommender", "0032_batch_jobs")]

    operations = [
        migrations.AlterField(
            "experiment",
            "lists",
            models.CharField(choices=LISTS, default="personal", max_length=20),
        ),
        migrations.AlterField(
            "experiment",
            "holdout",
            models.PositiveSmallIntegerField(
                "holdout (%)", default=0, help_text=HOLDOUT_HELP, validators=[MaxValueValidator(50)]
            ),
        ),
    ]
