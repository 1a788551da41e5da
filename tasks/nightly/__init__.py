"""Plans a night, retires broken tasks, raises alarms about regressions, and writes the night's summary."""
