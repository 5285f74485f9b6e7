# Prints the program in a Markdown file's first Fortran block. The other Fortran blocks are inserted
# as block constructs, before the program destroys its net.
/^```/ {
    if (is_fortran && block_count > 1) print "end block"
    is_fortran = $0 == "```fortran"
    if (is_fortran && ++block_count > 1) print "block"
    next
}
is_fortran && block_count == 1 && (epilogue != "" || /call net%destroy/) {
    epilogue = epilogue $0 "\n"
    next
}
is_fortran
END { printf "%s", epilogue }
