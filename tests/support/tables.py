"""What erasing a task does to each table. `test_marker.py` shows that it is so."""

from django.apps import apps

# Its rows are deleted.
DELETED = {
    "comparisons": "Comparison",
    "files": "Upload",
    "notifications": "Notification",
    "oversight": "Entry Flag Note",
    "pulls": "BaseRun Reply Upload",
    "reviews": "StoredFinding",
    "threads": "Checkpoint Event InboxMessage Item KeptSandbox ModelNotice Question Window",
    "webhooks": "Delivery",
}
# Its rows stay. Their sealed columns are emptied, and the others hold no content.
KEPT = {
    "accounts": "AuditEntry CacheEntry",
    "api": "IdempotencyKey",
    "evals": "Candidate Eval Run",
    "notifications": "LastNews",
    "oversight": "Mark Review",
    "pulls": "Commit Delivery Publication PublishRetry ReviewPost StatusComment Trigger",
    "reviews": "Review Round",
    "saved_tasks": "Receipt Run",
    "slack": "Event StatusMessage",
    "threads": "Race Reference Step Thread Turn",
}
# It holds nothing of any task.
UNRELATED = {
    "accounts": "Invitation Membership Team Token User",
    "environments": "AutomaticSetup CachedSetup Environment",
    "forges": "Connection Identity",
    "notifications": "Preference",
    "operations": "Worker",
    "providers": "Model Provider",
    "pulls": "Workflow",
    "repos": "McpServer OAuthRecord Repository StoredBase",
    "reviews": "ReviewSettings",
    "saved_tasks": "SavedTask Target",
    "slack": "Account Connection",
    "webhooks": "Webhook",
}
# The sealed columns of the rows that stay, which erasing has to empty one by one.
EMPTIED = {
    "api_idempotencykey": "fingerprint",
    "evals_candidate": "subject task",
    "pulls_commit": "description proof raw results screenshots",
    "pulls_publication": "reason",
    "reviews_review": "branch",
    "reviews_round": "content",
    "threads_thread": "environment rules title",
    "threads_turn": "answer error rules",
}


def tables(listed):
    return [apps.get_model(app, name) for app, names in listed.items() for name in names.split()]


def columns(kind, among=None):
    """Lists the columns of a kind of field, each with its table's name."""
    every = (field for table in among or apps.get_models() for field in table._meta.fields)
    return [(each.model._meta.db_table, each.column) for each in every if isinstance(each, kind)]
