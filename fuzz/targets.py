"""Every harness, by name."""

from . import documents, server_text, variables

TARGETS = {**server_text.TARGETS, **variables.TARGETS, **documents.TARGETS}
