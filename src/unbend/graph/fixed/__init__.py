"""A program in integers: its binary points, its tables and its interpreter."""
