"""The two ways to run tasks: threads and Celery."""
