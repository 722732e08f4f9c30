# Calls, hashes, regular expressions and sorting.
use strict;

sub fibonacci { my $n = shift; $n < 2 ? $n : fibonacci($n - 1) + fibonacci($n - 2) }

sub rank_words {
    my $text = join ' ', map { sprintf 'word%x', $_ * $_ % 1009 } 1 .. shift;
    my %seen;
    $seen{ uc $1 }++ while $text =~ /(\w+)/g;
    (sort { $seen{$b} <=> $seen{$a} or $a cmp $b } keys %seen)[0];
}

print fibonacci(23), ' ', rank_words(50000), "\n" for 1 .. $ARGV[0];
