"""Running a chat template: plainly, under a budget, or tracing where its text came from."""
