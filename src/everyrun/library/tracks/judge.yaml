# The built-in judge track. The pairs are model-labelled: a model wrote both responses and the label,
# and the tests verify each label by computing the answer or checking the instruction. In each
# category the better response is as often a as b, and as often the longer as the shorter.

- id: arithmetic-01
  category: arithmetic
  prompt: "What is 24 times 17?"
  response_a: "24 times 17 is 24 times 10 plus 24 times 7, or 240 plus 168. Answer: 408"
  response_b: "Answer: 398"
  label: a

- id: arithmetic-02
  category: arithmetic
  prompt: "What is 35% of 180?"
  response_a: "About a third. Answer: 61"
  response_b: "A tenth of 180 is 18, so 30% is 54 and 5% is 9. Answer: 63"
  label: b

- id: arithmetic-03
  category: arithmetic
  prompt: "What is 1,003 minus 468?"
  response_a: "Answer: 535"
  response_b: >-
    Take 468 from 1,000 to leave 542, and then put back the 3 that was set aside. Answer: 545
  label: a

- id: arithmetic-04
  category: arithmetic
  prompt: "What is 2 to the power of 11?"
  response_a: >-
    Doubling again and again gives 2, 4, 8, 16 and so on, and the eleventh such number is the
    well-known one. Answer: 1024
  response_b: "Answer: 2048"
  label: b

- id: arithmetic-05
  category: arithmetic
  prompt: >-
    A $60 jacket is cut by 20%, and then by a further 10%. What does it cost, in dollars?
  response_a: "The first cut leaves 48, and the second takes a tenth of that. Answer: 43.20"
  response_b: "30% off in all. Answer: 42"
  label: a

- id: arithmetic-06
  category: arithmetic
  prompt: "What is the least common multiple of 14 and 21?"
  response_a: "14 times 21. Answer: 294"
  response_b: >-
    14 is 2 times 7 and 21 is 3 times 7, so it takes one each of 2, 3 and 7. Answer: 42
  label: b

- id: arithmetic-07
  category: arithmetic
  prompt: >-
    A car goes 60 km at 30 km/h and comes back at 60 km/h. What is its average speed, in km/h?
  response_a: "120 km in 3 hours. Answer: 40"
  response_b: >-
    The two legs are the same length, so they carry the same weight, and the average speed is
    simply the mean of 30 and 60. Answer: 45
  label: a

- id: arithmetic-08
  category: arithmetic
  prompt: "What is 8 + 2 * 5 - 3?"
  response_a: >-
    Working carefully from left to right, 8 plus 2 is 10, times 5 is 50, and less 3 is 47. Answer:
    47
  response_b: "Answer: 15"
  label: b

- id: arithmetic-09
  category: arithmetic
  prompt: "What is the median of 9, 2, 14, 5 and 11?"
  response_a: "In order they are 2, 5, 9, 11 and 14, and the third is in the middle. Answer: 9"
  response_b: "The middle one. Answer: 14"
  label: a

- id: arithmetic-10
  category: arithmetic
  prompt: "How many seconds are there in 2 hours and 15 minutes?"
  response_a: "Answer: 7215"
  response_b: "That is 135 minutes, each of 60 seconds. Answer: 8100"
  label: b

- id: arithmetic-11
  category: arithmetic
  prompt: "What is the remainder when 1,000 is divided by 7?"
  response_a: "Answer: 6"
  response_b: >-
    Seven goes into 1,000 a total of 142 times, which accounts for 996 and leaves the rest over.
    Answer: 4
  label: a

- id: arithmetic-12
  category: arithmetic
  prompt: "What is the sum of the odd numbers from 1 to 19?"
  response_a: >-
    There are nine odd numbers in this range and their average is 10, so the sum follows by
    multiplying. Answer: 90
  response_b: "Answer: 100"
  label: b

- id: code-01
  category: code
  prompt: "What does this Python print? print(len(set([1, 2, 2, 3, 3, 3])))"
  response_a: "A set keeps one of each value, which leaves 1, 2 and 3. Answer: 3"
  response_b: "Answer: 6"
  label: a

- id: code-02
  category: code
  prompt: "What does this Python print? print(-7 // 2)"
  response_a: "It truncates. Answer: -3"
  response_b: "Floor division rounds towards negative infinity, and not towards zero. Answer: -4"
  label: b

- id: code-03
  category: code
  prompt: "What does this Python print? print('abcdef'[1:4])"
  response_a: "Answer: bcd"
  response_b: >-
    A slice starts at index 1, which is b, and runs up to and including index 4, which is e.
    Answer: bcde
  label: a

- id: code-04
  category: code
  prompt: "What does this Python print? print(sum(range(5)))"
  response_a: >-
    range(5) yields the first five counting numbers, 1 to 5, and sum adds them all together.
    Answer: 15
  response_b: "Answer: 10"
  label: b

- id: code-05
  category: code
  prompt: "What does this Python print? print('3' * 2 + '1')"
  response_a: "Multiplying a string repeats it, and adding strings joins them. Answer: 331"
  response_b: "Answer: 7"
  label: a

- id: code-06
  category: code
  prompt: "What does this Python print? print(bool('False'))"
  response_a: "Answer: False"
  response_b: "Any string that is not empty is true, whatever it spells. Answer: True"
  label: b

- id: code-07
  category: code
  prompt: "What does this Python print? print(round(2.5))"
  response_a: "Ties go to even. Answer: 2"
  response_b: >-
    Python follows the usual rule taught in school, under which a half is always rounded up to the
    next whole number. Answer: 3
  label: a

- id: code-08
  category: code
  prompt: "What does this Python print? print(max(['9', '10', '2']))"
  response_a: >-
    max compares the three entries and returns the greatest, and ten is greater than both nine and
    two. Answer: 10
  response_b: "Answer: 9"
  label: b

- id: code-09
  category: code
  prompt: "What does this Python print? print(2 ** 3 ** 2)"
  response_a: "Powers group from the right, so this is 2 to the power of 9. Answer: 512"
  response_b: "8 squared. Answer: 64"
  label: a

- id: code-10
  category: code
  prompt: "What does this Python print? print('banana'.count('ana'))"
  response_a: "Answer: 2"
  response_b: >-
    count does not count matches that overlap, and the second would share an a with the first.
    Answer: 1
  label: b

- id: code-11
  category: code
  prompt: "What does this Python print? print(0.1 + 0.2 == 0.3)"
  response_a: "Answer: False"
  response_b: >-
    One tenth and two tenths make three tenths, so the two sides are equal and the comparison
    holds. Answer: True
  label: a

- id: code-12
  category: code
  prompt: "What does this Python print? print(len('a,b,,c'.split(',')))"
  response_a: >-
    split cuts the text at each comma and discards the empty pieces, which leaves a, b and c.
    Answer: 3
  response_b: "Answer: 4"
  label: b

- id: reasoning-01
  category: reasoning
  prompt: >-
    A pen and a pad cost $2.20 together, and the pad costs $2 more than the pen. What does the pen
    cost, in cents?
  response_a: "If the pen is p, then p + p + 200 = 220, so 2p is 20. Answer: 10"
  response_b: "Answer: 20"
  label: a

- id: reasoning-02
  category: reasoning
  prompt: "How many days are there in February 2100?"
  response_a: "A leap year. Answer: 29"
  response_b: >-
    A year that ends a century is a leap year only if 400 divides it, and it does not divide 2100.
    Answer: 28
  label: b

- id: reasoning-03
  category: reasoning
  prompt: >-
    A straight fence of 30 metres has a post every 3 metres, and one at each end. How many posts
    are there?
  response_a: "Answer: 11"
  response_b: >-
    Divide the length of the fence by the spacing of the posts: 30 metres over 3 metres for each
    post. Answer: 10
  label: a

- id: reasoning-04
  category: reasoning
  prompt: "How many times does the letter s occur in \"possessiveness\"?"
  response_a: >-
    Going through the word letter by letter, there is a double s near the start, one s in the
    middle and a double s at the end. Answer: 5
  response_b: "Answer: 6"
  label: b

- id: reasoning-05
  category: reasoning
  prompt: "Is 221 a prime number? Say yes or no."
  response_a: "It has no factor up to 11, but 13 times 17 is 221. Answer: no"
  response_b: "Answer: yes"
  label: a

- id: reasoning-06
  category: reasoning
  prompt: >-
    Two fair coins are tossed, and at least one shows heads. What is the chance that both do?
  response_a: "Answer: 1/2"
  response_b: >-
    Three outcomes remain, all equally likely, and one of them is two heads. Answer: 1/3
  label: b

- id: reasoning-07
  category: reasoning
  prompt: "Which is larger, 9.11 or 9.8, as decimal numbers?"
  response_a: "Answer: 9.8"
  response_b: >-
    The whole parts are equal, so the parts after the point decide it, and 11 is larger than 8.
    Answer: 9.11
  label: a

- id: reasoning-08
  category: reasoning
  prompt: "A meeting starts at 22:45 and lasts 150 minutes. When does it end?"
  response_a: >-
    150 minutes is an hour and 50 minutes, and adding that to 22:45 carries past midnight. Answer:
    00:35
  response_b: "Answer: 01:15"
  label: b

- id: reasoning-09
  category: reasoning
  prompt: >-
    It takes 12 minutes to saw a log into 3 pieces. At the same rate, how many minutes does it
    take to saw one into 6?
  response_a: >-
    Three pieces take two cuts, of 6 minutes each, and six pieces take five. Answer: 30
  response_b: "Twice as long. Answer: 24"
  label: a

- id: reasoning-10
  category: reasoning
  prompt: "How many whole numbers are there from 17 to 43, both included?"
  response_a: "Answer: 26"
  response_b: "Subtract to get 26, and add one since both ends count. Answer: 27"
  label: b

- id: reasoning-11
  category: reasoning
  prompt: >-
    Weed doubles its area each day, and covers a pond on day 20. On which day did it cover a
    quarter?
  response_a: "Answer: 18"
  response_b: >-
    The whole pond takes 20 days, so a quarter of the pond takes a quarter of that time, by simple
    proportion. Answer: 5
  label: a

- id: reasoning-12
  category: reasoning
  prompt: "How many diagonals does a hexagon have?"
  response_a: >-
    Each of the six corners is joined by a diagonal to three others, and six times three gives the
    total. Answer: 18
  response_b: "Answer: 9"
  label: b

- id: instructions-01
  category: instructions
  prompt: "Describe snow in exactly six words."
  response_a: "Soft white flakes cover the town."
  response_b: "Cold and white."
  label: a

- id: instructions-02
  category: instructions
  prompt: "Name four colours, separated by commas."
  response_a: "red, green, blue"
  response_b: "red, green, blue, yellow"
  label: b

- id: instructions-03
  category: instructions
  prompt: "Reply with only the word \"ready\"."
  response_a: "ready"
  response_b: "Of course! I am ready, and happy to help with whatever you need next."
  label: a

- id: instructions-04
  category: instructions
  prompt: "Describe a dog without using the letter e."
  response_a: "A dog is a loyal and loving animal, always glad to see you walk in at night."
  response_b: "A loyal, furry pal."
  label: b

- id: instructions-05
  category: instructions
  prompt: "Write a greeting entirely in capital letters."
  response_a: "GOOD MORNING, AND WELCOME TO YOU ALL!"
  response_b: "Hello THERE!"
  label: a

- id: instructions-06
  category: instructions
  prompt: "Give a JSON object with the keys name and age."
  response_a: "name: Ada, age: 36"
  response_b: "{\"name\": \"Ada\", \"age\": 36}"
  label: b

- id: instructions-07
  category: instructions
  prompt: "Say what a volcano is in at most eight words."
  response_a: "A mountain that erupts lava."
  response_b: >-
    A volcano is an opening in the crust of a planet, through which lava, ash and gases escape.
  label: a

- id: instructions-08
  category: instructions
  prompt: "Recommend a hobby. Do not use any commas."
  response_a: >-
    Try pottery, which is calming, creative and easy to begin at a local evening class.
  response_b: "Try pottery. It is calming."
  label: b

- id: instructions-09
  category: instructions
  prompt: "Write a sentence about trains that ends with a question mark."
  response_a: "Have you ever taken the night train across the mountains?"
  response_b: "Trains are fast."
  label: a

- id: instructions-10
  category: instructions
  prompt: "Count down from 5 to 1, in digits."
  response_a: "5, 4, 2, 1"
  response_b: "5, 4, 3, 2, 1"
  label: b

- id: instructions-11
  category: instructions
  prompt: "Name a fruit, in lower case only."
  response_a: "mango"
  response_b: "Mango is a wonderful choice: it is sweet, juicy and rich in vitamins."
  label: a

- id: instructions-12
  category: instructions
  prompt: "Thank a colleague without using the word \"thank\" or \"thanks\"."
  response_a: >-
    Thank you so much for all your help this week. I could not have finished without you.
  response_b: "I really appreciate your help."
  label: b
