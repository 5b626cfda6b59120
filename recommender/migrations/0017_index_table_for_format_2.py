"""Gives format 2 indexes a table of their own, which nodes of release 0.1.0 do not read.

`services.registry.format_migration` converts the artifacts after `migrate`, and later empties the
old table.
"""

from django.db import migrations, models

# Neither table may constrain the versions, since each release deletes from only one of them.
CREATE_TABLE = """
CREATE TABLE recommender_publishedindex_v2 (LIKE recommender_publishedindex INCLUDING ALL);
UPDATE recommender_publishedindex SET built_at = now();
DO $$ DECLARE constraint_name text; BEGIN
    FOR constraint_name IN SELECT conname FROM pg_constraint
        WHERE conrelid = 'recommender_publishedindex'::regclass AND contype = 'f'
    LOOP
        EXECUTE 'ALTER TABLE recommender_publishedindex DROP CONSTRAINT ' || quote_ident(constraint_name);
    END LOOP;
END $$"""


class Migration(migrations.Migration):
    dependencies = [("recommender", "0016_backfill_listing_writes")]

    operations = [
        migrations.RunSQL(
            [CREATE_TABLE],
            ["DROP TABLE recommender_publishedindex_v2"],
            state_operations=[
                migrations.AlterModelTable("publishedindex", "recommender_publishedindex_v2"),
                migrations.AlterField(
                    "publishedindex",
                    "version",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        null=True,
                        on_delete=models.CASCADE,
                        related_name="indexes",
                        to="recommender.modelversion",
                    ),
                ),
            ],
        )
    ]
