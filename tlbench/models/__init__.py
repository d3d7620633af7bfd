"""Final models: fitting on all labelled rows, storage, interpretation, and prediction of new rows."""
