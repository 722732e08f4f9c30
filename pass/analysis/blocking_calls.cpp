#include "analysis/blocking_calls.h"

#include "analysis/calls.h"

#include <llvm/ADT/StringSet.h>
#include <llvm/IR/Function.h>

using namespace llvm;

namespace dbmbpf
{

// Locks and reads of single characters are left out: they are called far more often than they wait.
static const StringSet<> &blockingFunctions()
{
    static const StringSet<> names{
        // clang-format off
        "pthread_cond_wait", "pthread_cond_timedwait", "pthread_cond_clockwait", "pthread_barrier_wait", "pthread_join",
        "cnd_wait", "cnd_timedwait", "thrd_join", "sem_wait", "sem_timedwait", "sem_clockwait", "syscall",
        "sleep", "usleep", "nanosleep", "clock_nanosleep", "thrd_sleep", "sched_yield", "pause", "sigsuspend", "sigwait",
        "sigwaitinfo", "sigtimedwait", "wait", "wait3", "wait4", "waitid", "waitpid",
        "poll", "ppoll", "__poll_chk", "select", "pselect", "epoll_wait", "epoll_pwait", "epoll_pwait2",
        "accept", "accept4", "read", "readv", "__read_chk", "recv", "recvfrom", "recvmsg", "recvmmsg", "__recv_chk",
        "__recvfrom_chk", "msgrcv", "mq_receive", "eventfd_read",
        "fgets", "__fgets_chk", "fread", "__fread_chk", "getline", "getdelim", "__getdelim", "getchar",
        "__isoc99_scanf", "__isoc99_fscanf"
        // clang-format on
    };
    return names;
}

bool isKnownToBlock(const MachineInstr &call)
{
    const Function *function = calledFunction(call);
    StringRef name = function && function->isDeclarationForLinker() ? function->getName() : "";

    return blockingFunctions().contains(name) || name.startswith("_ZNSt18condition_variable4wait") ||
           name.startswith("_ZNSt6thread4join") ||
           name.startswith("_ZNSt28__atomic_futex_unsigned_base19_M_futex_wait") ||
           name.startswith("_ZNSt28__atomic_futex_unsigned_base26_M_futex_wait");
}

} // namespace dbmbpf
