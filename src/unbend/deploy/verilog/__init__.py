"""A pipelined Verilog core from an integer program."""
