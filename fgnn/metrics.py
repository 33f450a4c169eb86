"""The scores that a user may choose. Imports no torch."""

# By the name that `metric` takes: that of the task and of a result's keys, as in `test_acc`.
METRICS = {"accuracy": "acc", "balanced_accuracy": "balanced_acc", "auc": "auc"}
DEFAULT_METRIC = "accuracy"
