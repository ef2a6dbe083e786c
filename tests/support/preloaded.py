"""What `forked` imports once. It must open no channel or session, whose threads a fork loses."""

import gc
import os

os.environ.setdefault("GRPC_VERBOSITY", "ERROR")

import typer.rich_utils  # noqa: F401

import riskline.cli.app
import riskline.jobs.embedded
import riskline.jobs.screening
import riskline.server.launch
import riskline.training.pipeline  # noqa: F401

# Or a child's first collection would copy every page.
gc.freeze()
