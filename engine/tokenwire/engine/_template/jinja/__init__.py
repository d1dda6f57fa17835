"""Runs a chat template in a sandbox: plainly, under a budget, or tracing its text's origin."""
