// Counts made-up words in a std::map, so most of its instructions are in libstdc++ and libc.
#include <cstdio>
#include <cstdlib>
#include <map>
#include <sstream>
#include <string>

namespace
{

constexpr int wordsPerRound = 100000;

std::string makeText(unsigned long &state)
{
    std::ostringstream text;

    for (int i = 0; i < wordsPerRound; i++) {
        state = state * 48271 % 2147483647;
        text << "word" << std::hex << state % 251 * (state / 251 % 83) << ' ';
    }
    return text.str();
}

} // namespace

int main(int argc, char **argv)
{
    std::map<std::string, long> counts;
    unsigned long state = 1;

    for (long round = argc > 1 ? std::strtol(argv[1], nullptr, 10) : 1; round > 0; round--) {
        std::istringstream text(makeText(state));

        for (std::string word; text >> word;)
            counts[word]++;
    }
    std::printf("%zu %ld\n", counts.size(), counts.begin()->second);
}
