# Makes up a web server's log, and takes it apart with regular expressions, fields and tables.
function random_below(limit) {
    state = (state * 16807) % 2147483647
    return state % limit
}

function request() {
    return sprintf("10.0.%d.%d %s /shop/item%d.%s?user=%d %d", random_below(8), random_below(250),
                   random_below(4) ? "GET" : "POST", random_below(900), random_below(3) ? "html" : "png",
                   random_below(5000), random_below(20000))
}

BEGIN {
    state = 1
    for (round = 0; round < ARGV[1] + 0; round++) {
        for (line = 0; line < 30000; line++) {
            $0 = request()
            if ($3 ~ /\.(png|jpe?g|gif)\?/)
                pictures += $4
            if (match($3, /item[0-9]+/))
                visits[toupper(substr($3, RSTART, RLENGTH))]++
            split($1, address, ".")
            traffic[address[3], $2] += $4
            hidden += gsub(/[0-9]+/, "N", $3)
        }
        print pictures, hidden, visits["ITEM7"], traffic[1, "GET"]
    }
}
