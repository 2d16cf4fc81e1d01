# Turns the C++ blocks of one Markdown page into source files, as docs/contributing.md describes.
# Usage: awk -v stem=FOLDER/NAME -f extract.awk PAGE.md
# Writes NAME.cpp for the page's fragments and NAME_<n>.cpp for each whole program.

function origin() { return "#line " (FNR + 1) " \"" FILENAME "\"\n" }

function open_block(terminator) {
    closer = terminator
    block = origin()
    block_includes = ""
}

function close_block(    file) {
    if (block ~ /\n[ \t]*int main\(/) {
        file = stem "_" ++programs ".cpp"
        printf "%s%s", block_includes, block > file
        close(file)
    } else {
        includes = includes block_includes
        if (at_namespace_scope) {
            declarations = declarations block
        } else if (not_run) {
            statements = statements "if (false) {\n" block "}\n"
        } else {
            # A scope within the last one: the block sees the names above it, and may reuse them.
            statements = statements "{\n" block
            closing_braces = closing_braces "}"
        }
    }
    closer = ""
    at_namespace_scope = not_run = 0
}

closer != "" && $0 ~ closer { close_block(); next }
closer != "" && /^[ \t]*#include/ { block_includes = block_includes $0 "\n"; block = block "\n"; next }
closer != "" { block = block $0 "\n"; next }

# What another fence holds is only being quoted.
quoted != "" { if ($1 == quoted) quoted = ""; next }

/^[ \t]*```(cpp|c\+\+)[ \t]*$/ { open_block("^[ \t]*```[ \t]*$"); next }
/^[ \t]*```/ { match($0, /`+/); quoted = substr($0, RSTART, RLENGTH); next }

/^<!-- cpp: namespace -->$/ { at_namespace_scope = 1; next }
/^<!-- cpp: not run -->$/ { not_run = 1; next }
/^<!-- cpp: needs [a-z]+ -->$/ { next }
/^<!-- cpp: namespace$/ { at_namespace_scope = 1; open_block("^-->"); next }
/^<!-- cpp$/ { open_block("^-->"); next }
/^<!-- *cpp/ { declarations = declarations "#line " FNR " \"" FILENAME "\"\n#error unknown cpp comment\n" }

END {
    if (closer != "") declarations = declarations origin() "#error a block is never closed\n"
    if (declarations statements != "") {
        printf "#include <ebb/ebb.hpp>\n#include <fmt/format.h>\n%susing namespace ebb;\n%s" \
               "int main() {\n%s%s}\n",
               includes, declarations, statements, closing_braces > (stem ".cpp")
    }
}
