from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("metrics", "0004_alert_token_expired")]
    operations = [
        migrations.RenameModel("AdviceSheet", "StoredAdvice"),
        migrations.RenameModel("Bookmark", "ReleaseCursor"),
        migrations.RenameModel("Dirty", "PendingRebuild"),
        migrations.RenameModel("Edition", "ReportRevision"),
        migrations.RenameModel("Seal", "RetentionCutoff"),
    ]
