// Only compiled, never run: it makes a C++ compiler instantiate and optimise much of the standard library.
#include <map>
#include <regex>
#include <string>

std::map<std::string, int> countMatches(const std::string &text, const std::string &pattern)
{
    const std::regex expression(pattern);
    std::map<std::string, int> counts;

    for (std::sregex_iterator match(text.begin(), text.end(), expression), end; match != end; ++match)
        counts[match->str()]++;
    return counts;
}
