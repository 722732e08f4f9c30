# Turns the text of --help into a man page. See man-pages for the variables.

function roff(text,    result, i, character) {
    gsub(/\342\200\246/, "...", text)
    for (i = 1; i <= length(text); i++) {
        character = substr(text, i, 1)
        result = result (character in escapes ? escapes[character] : character)
    }
    return "\\&" result
}

function start(name) {
    if (name == section)
        return
    if (section == "EXAMPLES")
        print ".EE"
    section = name
    print ".SH " name
    if (name == "EXAMPLES")
        print ".EX"
}

BEGIN {
    escapes["\\"] = "\\e"
    escapes["-"] = "\\-"
    escapes["'"] = "\\(aq"
    printf ".TH %s 1 \"\" \"%s\" \"dbmbpf manual\"\n.nh\n.ad l\n", toupper(ENVIRON["NAME"]), ENVIRON["VERSION"]
    start("NAME")
    print ENVIRON["NAME"] " \\- " tolower(substr(ENVIRON["PURPOSE"], 1, 1)) substr(ENVIRON["PURPOSE"], 2)
}

sub(/^Usage: */, "") { start("SYNOPSIS") }
/^(Help |Application )?Options:$/ { start("OPTIONS"); next }
/^[A-Z][a-z ]*:$/ { start(toupper(substr($0, 1, length($0) - 1))); next }

/^$/ {
    synopsis_ended = has_synopsis
    paragraph_ended = 1
    next
}

section == "SYNOPSIS" && synopsis_ended { start("DESCRIPTION"); paragraph_ended = 0 }
{ indented = sub(/^ +/, ""); has_synopsis = 1 }

indented && section != "EXAMPLES" && match($0, /  +/) {
    print ".TP\n\\fB" roff(substr($0, 1, RSTART - 1)) "\\fR\n" roff(substr($0, RSTART + RLENGTH))
    paragraph_ended = 0
    next
}

{
    if (paragraph_ended && section == "DESCRIPTION")
        print ".PP"
    paragraph_ended = 0
    print roff($0)
}

END {
    start("SEE ALSO")
    count = split(ENVIRON["SEE_ALSO"], pages, " ")
    for (i = 1; i <= count; i++)
        print ".BR " pages[i] " (1)" (i < count ? "," : "")
    print ".PP\nThe whole manual is installed in share/doc/dbmbpf."
}
