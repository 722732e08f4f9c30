// Threads that libstdc++, which is not annotated, starts on the program's behalf.
#include "../puppet.h"
#include <future>
#include <thread>

long perform_more(const char *command, const char * /*text*/, long number)
{
    if (is(command, "spend-in-async")) {
        std::async(std::launch::async, [number] { spend(number); }).get();
    } else if (is(command, "in-standard-thread")) {
        std::thread([] {
            answer(0);
            obey();
        }).join();
    } else {
        REQUIRE(is(command, "spend-in-thread"));
        std::thread([number] { spend(number); }).join();
    }
    return 0;
}
