# Makes a man page from a page of the manual, so that a build needs no converter. It knows the Markdown that the manual
# uses: headings, paragraphs, bullets, fenced code, tables, `code`, **bold** and links.
# Variables: page (NAME.SECTION), summary, synopsis, version, docdir, and only (one "## " section instead of all).

function replace(text, old, new,    at, out) {
    while ((at = index(text, old)) > 0) {
        out = out substr(text, 1, at - 1) new
        text = substr(text, at + length(old))
    }
    return out text
}

function escape(text) {
    text = replace(replace(replace(text, "\\", "\\e"), "-", "\\-"), "'", "\\(aq")
    return replace(replace(text, "…", "..."), "×", "\\(mu")
}

# A span may go on over the end of a line, so `bold` is global.
function spans(text, mark,    at, out) {
    while ((at = index(text, mark)) > 0) {
        bold[mark] = !bold[mark]
        out = out substr(text, 1, at - 1) (bold[mark] ? "\\fB" : "\\fR")
        text = substr(text, at + length(mark))
    }
    return out text
}

function inline(text,    link, parts) {
    while (match(text, /\[([^][]|\[[^][]*\])+\]\([^)]+\)/)) {
        link = substr(text, RSTART + 1, RLENGTH - 2)
        split(link, parts, /\]\(/)
        sub(/#.*/, "", parts[2])
        link = parts[1] (parts[2] == "" || parts[2] == parts[1] ? "" : " (" parts[2] ")")
        text = substr(text, 1, RSTART - 1) link substr(text, RSTART + RLENGTH)
    }
    return "\\&" spans(spans(escape(text), "`"), "**")
}

function cells(line, into,    count, i) {
    count = split(replace(line, "\\|", "\001"), into, "|") - 1
    for (i = 2; i <= count; i++) {
        gsub(/^ +| +$/, "", into[i])
        into[i] = replace(into[i], "\001", "|")
    }
    return count
}

# A row becomes a tagged paragraph, since a terminal is too narrow for these tables.
function row(line,    cell, count, i, said) {
    count = cells(line, cell)
    print ".TP\n" inline(cell[2])
    for (i = 3; i <= count; i++)
        if (cell[i] != "")
            print (said++ ? ".br\n" : "") inline((count == 3 || head[i] ~ /^(Meaning|Does|)$/ ? "" : head[i] ": ") cell[i])
}

function paragraph() {
    if (state == "blank")
        print ".PP"
}

BEGIN {
    name = substr(page, 1, length(page) - 2)
    printf ".TH %s %s \"\" \"storvigil %s\"\n.nh\n.ad l\n", toupper(name), substr(page, length(page)), version
    print ".SH NAME\n" name " \\- " summary "\n.SH SYNOPSIS\n.B " escape(synopsis) "\n.SH DESCRIPTION"
}

state != "code" && /^## / { wanted = ($0 == "## " only) }
only != "" && (!wanted || $0 == "## " only) { next }

/^```/ {
    print (state == "code" ? ".EE\n.RE" : ".PP\n.RS 4\n.EX")
    state = state == "code" ? "blank" : "code"
    next
}
state == "code" { print "\\&" escape($0); next }
/^# / { next }
/^##+ / {
    text = replace(substr($0, index($0, " ") + 1), "`", "")
    print (/^## / ? ".SH " escape(toupper(text)) : ".SS " escape(text))
    state = "heading"
    next
}
/^$/ { if (state != "heading" && state != "") state = "blank"; next }
/^\|[-|: ]+$/ { next }
/^\|/ && state == "table" { row($0); next }
/^\|/ {
    count = cells($0, head)
    print ".PP\n\\fI" substr(inline(head[2] (count == 3 && head[3] != "Meaning" ? " / " head[3] : "")), 3) "\\fR"
    state = "table"
    next
}
/^- / { print ".IP \\(bu 2\n" inline(substr($0, 3)); state = "text"; next }
{ paragraph(); sub(/^ +/, ""); print inline($0); state = "text" }

END {
    print ".SH SEE ALSO\n\\fBstorvigil\\fR(1), \\fBstorvigil\\-probe\\fR(1), \\fBstorvigil.yaml\\fR(5), and the manual in"
    print ".I \\%" escape(docdir)
}
