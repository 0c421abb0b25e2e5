"""Planning a trial: what each candidate would do in either arm, and the power that gives."""
