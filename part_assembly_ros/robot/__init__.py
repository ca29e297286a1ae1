"""A simulated arm, and an executor that builds plans with it. It needs the extra `robot`; nothing else imports it."""
