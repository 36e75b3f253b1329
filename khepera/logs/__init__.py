"""The log: its records, writer, reader and CSV form."""
