// Sorts, formats and hashes.
package main

import (
	"fmt"
	"hash/crc64"
	"sort"
	"strconv"
)

func main() {
	words := make([]string, 2000)
	for i := range words {
		words[i] = strconv.Itoa(i * i % 1009)
	}
	sort.Strings(words)
	fmt.Println(crc64.Checksum([]byte(fmt.Sprint(words)), crc64.MakeTable(crc64.ISO)))
}
