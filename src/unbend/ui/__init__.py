"""The local page. It runs the commands in a working folder, and shows what they write."""
