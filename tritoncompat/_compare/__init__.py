"""What another Triton does to a program: two checks joined, and on a GPU its launches recorded and replayed."""
