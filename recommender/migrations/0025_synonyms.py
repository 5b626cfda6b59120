from django.db import migrations, models

import recommender.models.synonyms


class Migration(migrations.Migration):
    dependencies = [
        ("recommender", "0024_listing_embeddings"),
    ]

    operations = [
        migrations.CreateModel(
            name="Synonym",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "phrases",
                    models.CharField(
                        help_text="Separated by commas, such as “couch, sofa, settee”. Each finds the others.",
                        max_length=500,
                        validators=[recommender.models.synonyms.validate_phrases],
                    ),
                ),
                (
                    "also_finds",
                    models.CharField(
                        blank=True,
                        help_text="For one direction only: the phrases above find these, and not each other.",
                        max_length=500,
                        validators=[recommender.models.synonyms.validate_phrases],
                    ),
                ),
                ("note", models.CharField(blank=True, max_length=500)),
            ],
        ),
    ]
