"""One model of several captures: at several powers, with long-term memory, or one for each port."""
