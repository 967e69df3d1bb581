# The built-in capability track, written by a model for everyrun. The tests compute every answer
# but those of the facts. `hard` marks the items that were written so that a strong model can miss
# them; it is the author's guess and not a measurement. Editing an item restarts its history.

- id: maths-01
  category: maths
  kind: numeric
  system: &final >-
    Be brief. End your reply with a line that starts with "Answer:" and holds the answer alone.
  prompt: What is 47 + 38?
  answer: 85

- id: maths-02
  category: maths
  kind: numeric
  system: *final
  prompt: What is 17 times 23?
  answer: 391

- id: maths-03
  category: maths
  kind: numeric
  system: *final
  prompt: What is 15% of 240?
  answer: 36

- id: maths-04
  category: maths
  kind: numeric
  system: *final
  prompt: >-
    Solve for x: 5x - 7 = 18.
  answer: 5

- id: maths-05
  category: maths
  kind: numeric
  system: *final
  prompt: A shop has 1,000 screws and sells 12 boxes of 37 screws each. How many screws are left?
  answer: 556

- id: maths-06
  category: maths
  kind: numeric
  system: *final
  prompt: What is the greatest common divisor of 252 and 198?
  answer: 18

- id: maths-07
  category: maths
  kind: numeric
  system: *final
  prompt: What is the least common multiple of 12, 18 and 30?
  answer: 180

- id: maths-08
  category: maths
  kind: numeric
  system: *final
  prompt: >-
    A train covers 210 km in two and a half hours. What is its average speed, in km per hour?
  answer: 84

- id: maths-09
  category: maths
  kind: numeric
  system: *final
  prompt: What is the mean of 12, 19, 7, 25 and 32?
  answer: 19

- id: maths-10
  category: maths
  kind: numeric
  system: *final
  prompt: A right triangle has legs of 20 and 21. How long is its hypotenuse?
  answer: 29

- id: maths-11
  category: maths
  kind: numeric
  system: *final
  prompt: What is 3/4 + 5/8, as a decimal?
  answer: 1.375

- id: maths-12
  category: maths
  kind: numeric
  system: *final
  prompt: >-
    A coat costs $80. Its price is raised by 25%, and the new price is then cut by 25%. What does
    it cost now, in dollars?
  answer: 75

- id: maths-13
  category: maths
  kind: numeric
  system: *final
  prompt: What is the sum of the whole numbers from 1 to 60?
  answer: 1830

- id: maths-14
  category: maths
  kind: numeric
  system: *final
  prompt: In how many ways can a committee of 3 be chosen from 9 people?
  answer: 84

- id: maths-15
  category: maths
  kind: numeric
  system: *final
  prompt: Write the binary number 1011011 in decimal.
  answer: 91

- id: maths-16
  category: maths
  kind: numeric
  system: *final
  prompt: What is -14 - (-9) * 3 - 20?
  answer: -7

- id: maths-17
  category: maths
  kind: numeric
  system: *final
  prompt: >-
    One pipe fills a tank in 12 hours, and another fills it in 6. How many hours do they take
    together?
  answer: 4

- id: maths-18
  category: maths
  kind: numeric
  system: *final
  prompt: >-
    $2,000 earns 5% a year, compounded yearly. What is the balance after two years, in dollars?
  answer: 2205

- id: maths-19
  category: maths
  kind: numeric
  system: *final
  prompt: What is the sum of the interior angles of a polygon with nine sides, in degrees?
  answer: 1260

- id: maths-20
  category: maths
  kind: numeric
  system: *final
  prompt: How many prime numbers lie between 30 and 60?
  answer: 7

- id: maths-21
  category: maths
  hard: true
  kind: numeric
  system: *final
  prompt: What is 73,918 times 46,257?
  answer: 3419224926

- id: maths-22
  category: maths
  hard: true
  kind: numeric
  system: *final
  prompt: What is the remainder when 37 to the power of 129 is divided by 1009?
  answer: 361

- id: maths-23
  category: maths
  hard: true
  kind: numeric
  system: *final
  prompt: What is the sum of the decimal digits of 3 to the power of 45?
  answer: 99

- id: maths-24
  category: maths
  hard: true
  kind: numeric
  system: *final
  prompt: >-
    How many whole numbers from 1 to 2000 are divisible by 7 and have digits that add up to 17?
  answer: 19

- id: maths-25
  category: maths
  hard: true
  kind: numeric
  system: *final
  prompt: What is the sum of all the prime numbers between 700 and 800?
  answer: 10466

- id: maths-26
  category: maths
  hard: true
  kind: numeric
  system: *final
  prompt: >-
    A path goes from (0, 0) to (8, 7) in unit steps, each to the right or up. How many such paths
    visit neither (2, 3) nor (5, 4)?
  answer: 2615

- id: maths-27
  category: maths
  hard: true
  kind: numeric
  system: *final
  prompt: >-
    In how many ways can 87 be paid with coins worth 3, 7, 11 and 25? There are plenty of each
    coin, and their order does not matter.
  answer: 37

- id: maths-28
  category: maths
  hard: true
  kind: numeric
  system: *final
  prompt: >-
    Start at 123. At each step, halve the number if it is even, and otherwise triple it and add 1.
    How many steps does it take to first reach 1?
  answer: 46

- id: maths-29
  category: maths
  hard: true
  kind: numeric
  system: *final
  prompt: >-
    Let x(0) = 5, and let x(n+1) be the remainder when x(n) squared plus 7 is divided by 997. What
    is x(12)?
  answer: 927

- id: maths-30
  category: maths
  hard: true
  kind: numeric
  system: *final
  prompt: >-
    Five six-sided dice of different colours are rolled. How many of the 7,776 outcomes have a sum
    of 19?
  answer: 735

- id: maths-31
  category: maths
  hard: true
  kind: numeric
  system: *final
  prompt: >-
    What is the smallest positive whole number that leaves a remainder of 5 when divided by 17, of
    11 when divided by 23, and of 19 when divided by 29?
  answer: 9763

- id: maths-32
  category: maths
  hard: true
  kind: numeric
  system: *final
  prompt: >-
    How many sets of three different whole numbers from 1 to 19 are the side lengths of a triangle
    with positive area?
  answer: 444

- id: maths-33
  category: maths
  hard: true
  kind: numeric
  system: *final
  prompt: >-
    Write out 40 factorial and remove all of its trailing zeros. What number do the last three
    remaining digits form?
  answer: 272

- id: maths-34
  category: maths
  hard: true
  kind: numeric
  system: *final
  prompt: >-
    How many pairs of integers (x, y), negative ones and zero included, satisfy x^2 + 2y^2 <= 150?
  answer: 333

- id: logic-01
  category: logic
  kind: mcq
  system: *final
  prompt: |-
    If it rained last night, the path is wet. The path is not wet. Which must be true?
    A) It rained last night.
    B) It did not rain last night.
    C) The path is wet.
  answer: B

- id: logic-02
  category: logic
  kind: mcq
  system: *final
  prompt: |-
    All blicks are frems. No frem is a tarn. Which must be true?
    A) Some blicks are tarns.
    B) All frems are blicks.
    C) No blick is a tarn.
    D) All tarns are blicks.
  answer: C

- id: logic-03
  category: logic
  kind: exact
  system: *final
  prompt: >-
    Four people ran a race. Mia finished before Noor, Pia finished after Noor, and Olu finished
    before Mia. Who came last? Give the name alone.
  answer: Pia

- id: logic-04
  category: logic
  kind: exact
  system: *final
  prompt: Today is Tuesday. What day of the week will it be in 45 days? Give the day alone.
  answer: Friday

- id: logic-05
  category: logic
  kind: numeric
  system: *final
  prompt: >-
    In the sequence 2, 5, 11, 23, 47, each term follows from the one before by the same rule. What
    is the next term?
  answer: 95

- id: logic-06
  category: logic
  kind: numeric
  system: *final
  prompt: >-
    Eight people meet, and each shakes hands once with each of the others. How many handshakes are
    there?
  answer: 28

- id: logic-07
  category: logic
  kind: numeric
  system: *final
  prompt: In a class of 30, 18 play chess, 15 play tennis and 7 play both. How many play neither?
  answer: 4

- id: logic-08
  category: logic
  kind: mcq
  system: *final
  prompt: |-
    Knights always tell the truth, and knaves always lie. Ana and Bo are each one or the other. Ana says, "We are both knaves." What are they?
    A) Both are knights.
    B) Ana is a knight and Bo is a knave.
    C) Ana is a knave and Bo is a knight.
    D) Both are knaves.
  answer: C

- id: logic-09
  category: logic
  kind: numeric
  system: *final
  prompt: >-
    A father is four times as old as his son. In six years he will be three times as old. How old
    is the son now?
  answer: 12

- id: logic-10
  category: logic
  kind: numeric
  system: *final
  prompt: >-
    Of the eight ways to make P, Q and R true or false, how many make "(P or Q) and not (Q and R)"
    true? The "or" is inclusive.
  answer: 4

- id: logic-11
  category: logic
  kind: numeric
  system: *final
  prompt: >-
    A drawer holds 9 black socks, 7 grey and 5 white. How many must you take in the dark to be
    sure of three of one colour?
  answer: 7

- id: logic-12
  category: logic
  kind: exact
  system: *final
  prompt: >-
    You face north. You turn right, right, left, about, right, right and right. Left and right are
    quarter turns, and about is a half turn. Which way do you face? Give the direction alone.
  answer: south

- id: logic-13
  category: logic
  kind: mcq
  system: *final
  prompt: |-
    A coin is in one of three boxes, and exactly one of their labels is true. The red box says "The coin is here." The green box says "The coin is not here." The blue box says "The coin is not in the red box." Where is the coin?
    A) The red box
    B) The green box
    C) The blue box
  answer: B

- id: logic-14
  category: logic
  kind: numeric
  system: *final
  prompt: How many different strings can be made by arranging all five letters of LEVEL?
  answer: 30

- id: logic-15
  category: logic
  kind: exact
  system: *final
  prompt: >-
    Three cards lie in the order P, Q, R. Swap the first and second cards, then the second and
    third, then the first and second. Give the final order as three letters with nothing between
    them.
  answer: RQP

- id: logic-16
  category: logic
  kind: numeric
  system: *final
  prompt: What is the smaller angle between the hands of a clock at 3:40, in degrees?
  answer: 130

- id: logic-17
  category: logic
  kind: numeric
  system: *final
  prompt: >-
    Fifty doors, numbered from 1, start closed. For each k from 1 to 50, every door whose number
    is a multiple of k is opened if closed, and closed if open. How many end up open?
  answer: 7

- id: logic-18
  category: logic
  kind: mcq
  system: *final
  prompt: |-
    Kim or Lee has the key, or both do. If Kim has the key, the safe is open. The safe is not open. Which must be true?
    A) Kim has the key.
    B) The safe is open.
    C) Lee does not have the key.
    D) Lee has the key.
  answer: D

- id: logic-19
  category: logic
  hard: true
  kind: numeric
  system: *final
  prompt: >-
    People numbered 1 to 43 stand in a circle. Counting starts at person 1, and every fifth person
    still in the circle leaves, so that person 5 leaves first. What is the number of the last one
    left?
  answer: 31

- id: logic-20
  category: logic
  hard: true
  kind: exact
  system: *final
  prompt: >-
    Seven cards lie in positions 1 to 7 in the order K, L, M, N, O, P, Q. Swap the cards in these
    positions, one pair after another: 1 and 4, 2 and 7, 3 and 4, 6 and 1, 5 and 2, 7 and 3, 4 and
    6, 1 and 5, 2 and 3, 7 and 6. Give the final order as seven letters with nothing between them.
  answer: QLONPKM

- id: logic-21
  category: logic
  hard: true
  kind: numeric
  system: *final
  prompt: >-
    You have an empty 7-litre jug, an empty 11-litre jug and a tap. A move is to fill a jug, to
    empty a jug, or to pour one into the other until the first is empty or the second is full.
    What is the fewest moves after which a jug holds exactly 2 litres?
  answer: 14

- id: logic-22
  category: logic
  hard: true
  kind: numeric
  system: *final
  prompt: >-
    Seven people, A to G, sit in a row of seven seats. A is not next to B. C is somewhere to the
    left of D. E is at neither end. Exactly one person sits between F and G. How many seatings are
    there?
  answer: 312

- id: logic-23
  category: logic
  hard: true
  kind: numeric
  system: *final
  prompt: >-
    Of the 128 ways to make a, b, c, d, e, f and g true or false, how many satisfy all of these?
    (a or b or not c); (not a or d or e); (c or not d or f); (not b or not e or g); (not f or not
    g or a); (c, or exactly one of b and f). Every "or" is inclusive.
  answer: 42

- id: logic-24
  category: logic
  hard: true
  kind: numeric
  system: *final
  prompt: >-
    Two players take turns to remove 1, 3 or 4 stones from a pile, and whoever takes the last
    stone wins. For how many starting sizes from 1 to 100 does the second player win, if both play
    perfectly?
  answer: 29

- id: logic-25
  category: logic
  hard: true
  kind: numeric
  system: *final
  prompt: >-
    How many times does the 13th of a month fall on a Friday in the ten years from 2031 to 2040?
  answer: 17

- id: logic-26
  category: logic
  hard: true
  kind: numeric
  system: *final
  prompt: >-
    A code is four different digits from 1 to 9. For a guess, a hit is a right digit in the right
    place, and a near is a right digit in the wrong place. 1234 has 0 hits and 1 near. 5678 has 0
    hits and 2 nears. 2579 has 0 hits and 3 nears. 7182 has 1 hit and 0 nears. 9427 has 0 hits and
    2 nears. 3691 has 1 hit and 1 near. What is the code?
  answer: 7395

- id: logic-27
  category: logic
  hard: true
  kind: numeric
  system: *final
  prompt: >-
    In how many orders can the numbers 1 to 7 be written in a row so that no two neighbours differ
    by 1, the first is smaller than the last, and the middle one is not 4?
  answer: 282

- id: logic-28
  category: logic
  hard: true
  kind: numeric
  system: *final
  prompt: >-
    A knight stands on a corner of an empty chessboard of 8 by 8 squares. For how many squares is
    the shortest route from that corner exactly four moves long?
  answer: 21

- id: instructions-01
  category: instructions
  kind: exact
  system: *final
  prompt: Write the word "lantern" backwards.
  answer: nretnal

- id: instructions-02
  category: instructions
  kind: exact
  system: *final
  prompt: >-
    Put these in alphabetical order, separated by a comma and a space: pear, fig, apple, mango
  answer: apple, fig, mango, pear

- id: instructions-03
  category: instructions
  kind: exact
  system: *final
  prompt: >-
    Give only the fourth word of this sentence: the quiet river bends past the old mill
  answer: bends

- id: instructions-04
  category: instructions
  kind: exact
  system: *final
  prompt: >-
    Join the first letters of these words, with nothing between them: Bring Rope And Very Old
  answer: BRAVO

- id: instructions-05
  category: instructions
  kind: exact
  system: *final
  prompt: >-
    Replace every "a" with "o" in: banana bread
  answer: bonono breod

- id: instructions-06
  category: instructions
  kind: exact
  system: *final
  prompt: Write the date 9 March 2031 in the form YYYY-MM-DD.
  answer: 2031-03-09

- id: instructions-07
  category: instructions
  kind: json
  prompt: >-
    Give these numbers as a JSON array, from largest to smallest: 42, 7, 19, 3, 25
  answer: [42, 25, 19, 7, 3]

- id: instructions-08
  category: instructions
  kind: json
  prompt: >-
    Give a JSON object whose keys are "2", "3" and "4", and whose values are their squares, as
    numbers.
  answer: {"2": 4, "3": 9, "4": 16}

- id: instructions-09
  category: instructions
  kind: json
  prompt: >-
    Remove the repeats from this list, keep the first of each in order, and give a JSON array of
    strings: red, blue, red, green, blue
  answer: ["red", "blue", "green"]

- id: instructions-10
  category: instructions
  hard: true
  kind: exact
  system: *final
  prompt: Write "pneumohydraulically" backwards.
  answer: yllaciluardyhomuenp

- id: instructions-11
  category: instructions
  hard: true
  kind: numeric
  system: *final
  prompt: >-
    How many times does the letter e occur in this text? seventeen sleepless beekeepers delivered
    eleven fresh cheeses between these green trees
  answer: 31

- id: instructions-12
  category: instructions
  hard: true
  kind: exact
  system: *final
  prompt: >-
    Take the 3rd, 6th, 9th and every later third letter of "thequickbrownfoxjumpsoverthelazydog",
    and join them with nothing between them.
  answer: eibwousehad

- id: instructions-13
  category: instructions
  hard: true
  kind: exact
  system: *final
  prompt: >-
    In "warehousekeeper", move the first letter 1 place on in the alphabet, the second 2 places,
    the third 3, and so on, wrapping from z to a. Give the resulting string.
  answer: xcuimubanupqcsg

- id: instructions-14
  category: instructions
  hard: true
  kind: json
  prompt: >-
    Sort these words from longest to shortest. Order words of equal length alphabetically by their
    spelling backwards. Give a JSON array of the words, spelled forwards: pelican, ant, heron,
    otter, bee, walrus, yak, badger, lemur, ox
  answer: ["pelican", "badger", "walrus", "heron", "otter", "lemur", "bee", "yak", "ant", "ox"]

- id: instructions-15
  category: instructions
  kind: json
  prompt: >-
    Ines ordered 14, Omar 9, Ines 23 more, Tao 31 and Omar 18 more, and then Tao returned 7. Give
    a JSON object from each name to that person's net total.
  answer: {"Ines": 37, "Omar": 27, "Tao": 24}

- id: instructions-16
  category: instructions
  hard: true
  kind: exact
  system: *final
  prompt: >-
    Sort all the letters of "incomprehensibilities" alphabetically, repeats included, and join
    them with nothing between them.
  answer: bceeehiiiiilmnnoprsst

- id: instructions-17
  category: instructions
  hard: true
  kind: exact
  system: *final
  prompt: What is the date 1,000 days after 17 November 2031? Write it in the form YYYY-MM-DD.
  answer: 2034-08-13

- id: instructions-18
  category: instructions
  kind: pattern
  prompt: Write "good morning" in capital letters, and nothing else.
  answer: '\AGOOD MORNING[.!]?\Z'

- id: instructions-19
  category: instructions
  kind: pattern
  prompt: >-
    List exactly three fruits, one on each line, each line starting with "- ". Write nothing else.
  answer: '\A- [^\n]+\n- [^\n]+\n- [^\n]+\Z'

- id: instructions-20
  category: instructions
  kind: pattern
  prompt: Write one sentence of exactly five words about the sea, and nothing else.
  answer: '\A(?:\S+ ){4}\S+\Z'

- id: instructions-21
  category: instructions
  kind: pattern
  prompt: >-
    Write one sentence that has the word rain in it, with no capital letter and no punctuation at
    all. Write nothing else.
  answer: '\A(?=.*\brain\b)[a-z]+(?: [a-z]+){2,}\Z'

- id: instructions-22
  category: instructions
  kind: pattern
  prompt: >-
    Say something about tea, and end your reply with exactly these words: Any questions? Put
    nothing after them.
  answer: '(?s)\A(?=.*\b[Tt]ea\b).+Any questions\?\Z'

- id: instructions-23
  category: instructions
  kind: pattern
  prompt: >-
    Name the capital of Norway between the tags <city> and </city>. Write nothing outside the
    tags.
  answer: '\A<city>\s*Oslo\s*</city>\Z'

- id: instructions-24
  category: instructions
  hard: true
  kind: pattern
  prompt: >-
    Write one sentence of exactly 20 words about a cat, without the letter e. Write nothing else.
  answer: '\A(?=.*\b[Cc]at)(?!.*[Ee])(?:\S+ ){19}\S+\Z'

- id: instructions-25
  category: instructions
  hard: true
  kind: pattern
  prompt: >-
    Write one sentence of ten words in which the first word has 1 letter, the second has 2, and so
    on up to 10. Use no apostrophes or hyphens, and write nothing else.
  answer: '\A[A-Za-z]{1}[,;:]? [A-Za-z]{2}[,;:]? [A-Za-z]{3}[,;:]? [A-Za-z]{4}[,;:]? [A-Za-z]{5}[,;:]? [A-Za-z]{6}[,;:]? [A-Za-z]{7}[,;:]? [A-Za-z]{8}[,;:]? [A-Za-z]{9}[,;:]? [A-Za-z]{10}[.!?]?\Z'

- id: instructions-26
  category: instructions
  hard: true
  kind: pattern
  prompt: >-
    Write one sentence of 13 words whose first letters are the letters b to n, in order. Write
    nothing else.
  answer: '(?i)\Ab\S* c\S* d\S* e\S* f\S* g\S* h\S* i\S* j\S* k\S* l\S* m\S* n\S*\Z'

- id: facts-01
  category: facts
  kind: contains
  system: *final
  prompt: What is the capital of Australia?
  answer: Canberra

- id: facts-02
  category: facts
  kind: exact
  system: *final
  prompt: What is the chemical symbol for tungsten? Give the symbol alone.
  answer: W

- id: facts-03
  category: facts
  kind: contains
  system: *final
  prompt: Who wrote the novel Pride and Prejudice?
  answer: Austen

- id: facts-04
  category: facts
  kind: numeric
  system: *final
  prompt: In what year did the Berlin Wall fall?
  answer: 1989

- id: facts-05
  category: facts
  kind: mcq
  system: *final
  prompt: |-
    Which planet is nearest to the Sun?
    A) Venus
    B) Mars
    C) Earth
    D) Mercury
  answer: D

- id: facts-06
  category: facts
  kind: numeric
  system: *final
  prompt: How many chromosomes does a typical human body cell have?
  answer: 46

- id: facts-07
  category: facts
  kind: contains
  system: *final
  prompt: Which organ of the human body makes insulin?
  answer: pancreas

- id: facts-08
  category: facts
  kind: mcq
  system: *final
  prompt: |-
    Which gas makes up most of the Earth's atmosphere?
    A) Nitrogen
    B) Oxygen
    C) Argon
    D) Carbon dioxide
  answer: A

- id: facts-09
  category: facts
  kind: contains
  system: *final
  prompt: What is the currency of Japan called?
  answer: yen

- id: facts-10
  category: facts
  kind: numeric
  system: *final
  prompt: What is the atomic number of carbon?
  answer: 6

- id: facts-11
  category: facts
  kind: contains
  system: *final
  prompt: Which river flows through Budapest?
  answer: ["Danube", "Duna"]

- id: facts-12
  category: facts
  kind: mcq
  system: *final
  prompt: |-
    Who painted The Night Watch?
    A) Vermeer
    B) Rubens
    C) Rembrandt
    D) Hals
  answer: C

- id: facts-13
  category: facts
  kind: numeric
  system: *final
  prompt: Which TCP port does HTTPS use by default?
  answer: 443

- id: facts-14
  category: facts
  kind: contains
  system: *final
  prompt: What is the SI unit of electrical resistance?
  answer: ["ohm", "ohms", "Ω"]

- id: facts-15
  category: facts
  kind: mcq
  system: *final
  prompt: |-
    Which is the largest ocean?
    A) The Atlantic
    B) The Pacific
    C) The Indian
    D) The Arctic
  answer: B

- id: facts-16
  category: facts
  kind: contains
  system: *final
  prompt: What is the official language of Brazil?
  answer: Portuguese

- id: facts-17
  category: facts
  kind: numeric
  system: *final
  prompt: How many keys does a standard modern piano have?
  answer: 88

- id: facts-18
  category: facts
  kind: contains
  system: *final
  prompt: Which is the largest moon of Saturn?
  answer: Titan

- id: facts-19
  category: facts
  hard: true
  kind: numeric
  system: *final
  prompt: What is the sum of the atomic numbers of hafnium, rhenium, thulium and seaborgium?
  answer: 322

- id: facts-20
  category: facts
  hard: true
  kind: numeric
  system: *final
  prompt: >-
    How many years passed from the signing of the Treaty of Nerchinsk to that of the first Treaty
    of Kyakhta between Russia and Qing China? Use the years alone, and give their difference.
  answer: 38

- id: facts-21
  category: facts
  hard: true
  kind: numeric
  system: *final
  prompt: What are the 31st to 35th digits of pi after the decimal point, read as one number?
  answer: 50288

- id: facts-22
  category: facts
  hard: true
  kind: numeric
  system: *final
  prompt: Add the telephone country codes of Bhutan, Suriname and Eritrea. What is the total?
  answer: 1863

- id: facts-23
  category: facts
  hard: true
  kind: numeric
  system: *final
  prompt: >-
    Add the numbers of the RFCs that first defined the Hyper Text Coffee Pot Control Protocol and
    IP over avian carriers. What is the total?
  answer: 3473

- id: facts-24
  category: facts
  hard: true
  kind: numeric
  system: *final
  prompt: >-
    Add the Köchel numbers, in the first edition of the catalogue, of Mozart's Clarinet Quintet in
    A and his Symphony No. 38, the Prague. What is the total?
  answer: 1085
