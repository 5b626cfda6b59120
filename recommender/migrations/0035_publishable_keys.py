from django.contrib.postgres.fields import ArrayField
from django.db import migrations, models

SCOPES = [(scope, scope.title()) for scope in ("read", "write", "erase", "audience", "track")]


class Migration(migrations.Migration):
    dependencies = [("recommender", "0034_sold_price")]

    operations = [
        migrations.AlterField(
            "apikey", "scopes", ArrayField(models.CharField(choices=SCOPES, max_length=10))
        ),
        migrations.AddField(
            "apikey",
            "origins",
            ArrayField(
                models.TextField(),
                db_default=[],
                blank=True,
                help_text="For a publishable key: the sites whose pages may use it, such as https://shop.example, separated by commas.",
            ),
        ),
        migrations.AddField(
            "apikey",
            "is_signed_only",
            models.BooleanField(
                "signed visitors only",
                db_default=False,
                help_text="For a publishable key: accept only the user ids that your backend has signed.",
            ),
        ),
    ]
