"""What whoever runs Treadle needs: health, metrics, the workers page, backups and keys."""
