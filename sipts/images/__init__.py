"""Images, from the forms that users bring to stored datasets and their split."""
