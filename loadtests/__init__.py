"""Load tests for a deployment. Run each as `python -m loadtests.NAME`."""
