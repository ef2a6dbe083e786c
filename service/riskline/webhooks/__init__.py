"""Private: delivery of events to the operator's endpoints, by Standard Webhooks."""
