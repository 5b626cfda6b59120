import pgvector.django
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("recommender", "0023_scrubs_and_privacy_actions")]

    operations = [
        migrations.AddField(
            model_name="listingcontent",
            name="embedding",
            field=pgvector.django.VectorField(null=True),
        ),
        migrations.AddField(
            model_name="listingcontent", name="sketch", field=models.BinaryField(null=True)
        ),
        migrations.AddIndex(
            model_name="listingcontent",
            index=models.Index(
                models.Func("embedding", function="vector_dims"),
                condition=models.Q(("embedding__isnull", False)),
                name="listingcontent_by_dimension",
            ),
        ),
    ]
