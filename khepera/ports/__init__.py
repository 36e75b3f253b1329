"""pySerial URL handlers for sim:// and replay://."""
