from rareclass.demo import main

if __name__ == "__main__":
    main()
