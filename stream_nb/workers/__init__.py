"""The long-running learner and scorer, and what they share."""
