// Evaluates an expression tree: tiny functions, each reached by a virtual call.
#include "../rounds.h"
#include <functional>
#include <memory>

namespace
{

constexpr unsigned depth = 9;
constexpr unsigned evaluations = 20000;

struct Expression {
    virtual ~Expression() = default;
    virtual unsigned evaluate(unsigned x) const = 0;
};
using Tree = std::unique_ptr<Expression>;

Tree grow(unsigned levels);

struct Constant : Expression {
    unsigned value = random_below(1000);
    unsigned evaluate(unsigned) const override { return value; }
};

struct Variable : Expression {
    unsigned evaluate(unsigned x) const override { return x; }
};

struct Branch : Expression {
    Tree left, right;
    explicit Branch(unsigned levels) : left(grow(levels - 1)), right(grow(levels - 1)) {}
};

template <typename Operation> struct Binary : Branch {
    using Branch::Branch;
    unsigned evaluate(unsigned x) const override
    {
        unsigned first = left->evaluate(x);
        return Operation()(first, right->evaluate(x));
    }
};

struct Larger {
    unsigned operator()(unsigned a, unsigned b) const { return a > b ? a : b; }
};

Tree grow(unsigned levels)
{
    if (levels == 0)
        return random_below(2) ? Tree(new Constant) : Tree(new Variable);
    switch (random_below(4)) {
    case 0:
        return std::make_unique<Binary<std::plus<>>>(levels);
    case 1:
        return std::make_unique<Binary<std::multiplies<>>>(levels);
    case 2:
        return std::make_unique<Binary<std::bit_xor<>>>(levels);
    default:
        return std::make_unique<Binary<Larger>>(levels);
    }
}

} // namespace

int main(int argc, char **argv)
{
    for (long rounds = rounds_wanted(argc, argv); rounds > 0; rounds--) {
        Tree tree = grow(depth);
        unsigned sum = 0;

        for (unsigned x = 0; x < evaluations; x++)
            sum += tree->evaluate(x);
        printf("%u\n", sum);
    }
}
